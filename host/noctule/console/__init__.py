"""The operator's console: the HTTP and WebSocket API, its client, and the page in `page/`."""
