"""The pipelines that commands share."""
