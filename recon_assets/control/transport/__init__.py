"""Clients for the outside services that Recon sends to: HTTP and Kafka."""
