"""What the model derives from an item's text: its embedding, tokens and semantic ID."""
