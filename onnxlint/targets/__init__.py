"""What a deployment accepts, predicted without running anything."""
