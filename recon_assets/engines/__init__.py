"""One module an engine, each behind the protocol in `protocol`."""
