"""Generates some tokens with a decoder, with its cache and without."""
