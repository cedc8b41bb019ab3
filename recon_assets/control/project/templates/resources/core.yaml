# The demo's system of record. For a server, keep the secret in the environment:
#   url: ${CORE_URL}
url: sqlite:///.recon/demo/core.db
