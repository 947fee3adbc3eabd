from tests.workflows.conftest import _in_a_folder_of_its_own, cli, save

__all__ = ["_in_a_folder_of_its_own", "cli", "save"]
