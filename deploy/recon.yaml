# A production project's settings. Copy this file beside resources/ and profiles/.
ledger: ${RECON_LEDGER_URL}
celery: {broker: "${RECON_CELERY_URL}"}
