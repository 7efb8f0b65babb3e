"""What the server and the controller share: the log, metrics, policy reload and the HTTP listener."""
