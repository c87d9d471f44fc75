"""What every layer needs: seeds, checks, progress, text, storage and the codec for settings."""
