"""Read the files of the packages under test, and model the site-packages folder that they would make."""
