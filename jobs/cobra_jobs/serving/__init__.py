"""The HTTP server, which answers with the champion and follows its changes."""
