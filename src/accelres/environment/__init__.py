"""Python environments: choosing an interpreter, making a venv, and reading what is installed."""
