"""What keeps a workspace running: the champion, retention, erasure and local services."""
