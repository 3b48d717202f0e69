"""The files of the packages under test, and the site-packages folder that they would make."""
