# For each worker: dagster-celery worker start -A dagster_celery.app -y celery.yaml -- --concurrency 1
execution:
  celery:
    broker: {env: RECON_CELERY_URL}
    backend: {env: RECON_CELERY_URL}
    config_source:
      # A step stays on the queue until it has ended, so that of a worker that dies goes to another.
      task_acks_late: true
      task_reject_on_worker_lost: true
      worker_prefetch_multiplier: 1
      # Redis hands a step on after this many seconds. Keep it above the time of the longest step.
      broker_transport_options: {visibility_timeout: 21600}
