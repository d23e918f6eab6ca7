# The demo on Airflow's Celery executor, with the emulator as a service. See docs/reference/cluster.md.

x-airflow: &airflow
  build: .
  init: true
  restart: unless-stopped
  environment:
    AIRFLOW_CONFIG: /secrets/airflow.cfg
    AIRFLOW__API__BASE_URL: http://127.0.0.1:8080
    AIRFLOW__CELERY__WORKER_CONCURRENCY: "4"
    AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
    AIRFLOW__CORE__DAGS_FOLDER: /dags
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__EXECUTOR: CeleryExecutor
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL: "0"
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
    AIRFLOW__LOGGING__BASE_LOG_FOLDER: /logs
    AIRFLOW__MAXCOMPUTE__TEMPLATES_FOLDER: /dags/templates
    # A run whose worker has died holds up its task until one of these notices. The defaults take minutes.
    AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL: "10"
    AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT: "30"
    AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT: "60"
    AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT_CHECK_INTERVAL: "10"
    # Docker passes the host's proxy on, which cannot reach these.
    no_proxy: api-server,emulator,127.0.0.1
  volumes:
    - ./dags:/dags:ro
    - secrets:/secrets:ro
    - logs:/logs

x-probe: &probe
  interval: 30s
  timeout: 30s
  retries: 5
  start_period: 60s

x-worker: &worker
  <<: *airflow
  depends_on:
    api-server: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  secrets:
    build: .
    user: root
    command: python /usr/local/bin/make_secrets.py /secrets postgres:5432 redis:6379 http://emulator:8900/api
    volumes:
      - secrets:/secrets

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD_FILE: /secrets/postgres
    volumes:
      - secrets:/secrets:ro
      - postgres:/var/lib/postgresql/data
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *probe
      interval: 5s
      test: pg_isready --host 127.0.0.1 --port 5432 --username airflow

  redis:
    image: redis:7.0
    restart: unless-stopped
    user: redis
    command: sh -c 'exec redis-server --bind 0.0.0.0 --port 6379 --save "" --requirepass "$$(cat /secrets/redis)"'
    volumes:
      - secrets:/secrets:ro
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *probe
      interval: 5s
      test: REDISCLI_AUTH=$$(cat /secrets/redis) redis-cli -p 6379 ping | grep PONG

  migrate:
    <<: *airflow
    restart: "no"
    # An existing connection is kept, so that you can point it elsewhere.
    command: sh -c 'airflow db migrate && airflow connections import /secrets/connections.json'
    depends_on:
      postgres: {condition: service_healthy}

  emulator:
    <<: *airflow
    command: airflow-maxcompute serve --airflow --home /data --host 0.0.0.0 --port 8900 --keys /secrets/emulator.json
    ports:
      - 127.0.0.1:8900:8900
    volumes:
      - ./dags:/dags:ro
      - secrets:/secrets:ro
      - emulator:/data
    depends_on:
      migrate: {condition: service_completed_successfully}
    healthcheck:
      <<: *probe
      interval: 5s
      test: python -c "from urllib.request import urlopen; urlopen('http://127.0.0.1:8900/health')"

  apply:
    <<: *airflow
    restart: "no"
    command: airflow maxcompute apply /dags/tasks
    depends_on:
      emulator: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: airflow api-server --host 0.0.0.0 --port 8080
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ./dags:/dags:ro
      - secrets:/secrets:ro
      - logs:/logs
      - login:/opt/airflow
    depends_on:
      migrate: {condition: service_completed_successfully}
    healthcheck:
      <<: *probe
      interval: 5s
      test: python -c "from urllib.request import urlopen; urlopen('http://127.0.0.1:8080/execution/health')"

  dag-processor:
    <<: *airflow
    command: airflow dag-processor
    depends_on:
      apply: {condition: service_completed_successfully}
    healthcheck:
      <<: *probe
      test: airflow jobs check --job-type DagProcessorJob --local

  scheduler:
    <<: *airflow
    command: airflow scheduler --skip-serve-logs
    depends_on:
      apply: {condition: service_completed_successfully}
      redis: {condition: service_healthy}
    healthcheck:
      <<: *probe
      test: airflow jobs check --job-type SchedulerJob --local

  triggerer:
    <<: *airflow
    command: airflow triggerer --skip-serve-logs
    depends_on:
      apply: {condition: service_completed_successfully}
    healthcheck:
      <<: *probe
      test: airflow jobs check --job-type TriggererJob --local

  worker-1:
    <<: *worker
    command: airflow celery worker --skip-serve-logs --celery-hostname worker-1
    healthcheck:
      <<: *probe
      test: celery --app airflow.providers.celery.executors.celery_executor.app inspect ping -d celery@worker-1

  worker-2:
    <<: *worker
    command: airflow celery worker --skip-serve-logs --celery-hostname worker-2
    healthcheck:
      <<: *probe
      test: celery --app airflow.providers.celery.executors.celery_executor.app inspect ping -d celery@worker-2

volumes:
  emulator:
  login:
  logs:
  postgres:
  secrets:
