"""`lock --test`: run the user's command on a lock, and move versions until it passes."""
