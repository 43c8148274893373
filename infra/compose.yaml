# Airflow on PostgreSQL, MLflow, Spark with two workers, and an S3 store. See docs/deploying.md.
# Ports are published on loopback only. Secrets come from infra/.env, and have no defaults.
name: cobra

x-cobra: &cobra
  image: cobra
  pull_policy: never
  init: true
  restart: unless-stopped
  volumes: [state:/state, ./cobra.yaml:/etc/cobra/cobra.yaml:ro]

x-keys: &keys
  AWS_ACCESS_KEY_ID: cobra
  AWS_SECRET_ACCESS_KEY: ${STORE_SECRET:?see docs/deploying.md}

x-store: &store
  <<: *keys
  AWS_ENDPOINT_URL: http://store:8333
  AWS_REGION: us-east-1
  AWS_ALLOW_HTTP: "true"

x-airflow: &airflow
  <<: *cobra
  depends_on:
    setup: {condition: service_completed_successfully}
  environment:
    <<: *store
    # Airflow makes its signing keys and the admin's password, and keeps them here.
    AIRFLOW_HOME: /state/airflow
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://cobra:${DATABASE_PASSWORD:?see docs/deploying.md}@postgres:5432/airflow
    AIRFLOW__CORE__DAGS_FOLDER: /usr/local/lib/python3.14/site-packages/cobra_dags
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__EXECUTOR: LocalExecutor
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__PARALLELISM: "4"
    COBRA_CONFIGS: /etc/cobra/cobra.yaml
    COBRA_MLFLOW_URL: http://127.0.0.1:5000

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: cobra
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?see docs/deploying.md}
    volumes: [database:/var/lib/postgresql/data, ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro]
    healthcheck: {test: [CMD, pg_isready, --host=127.0.0.1], interval: 2s, retries: 60}

  store:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only its S3 port asks for a key, so the others stay inside the container.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
      -master.volumeSizeLimitMB=1024 -volume.max=0
      -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0
    environment: *keys
    volumes: [store:/data]
    ports: ["127.0.0.1:8333:8333"]
    healthcheck: {test: [CMD, wget, -q, -O-, "http://127.0.0.1:8333/healthz"], interval: 2s, retries: 60}

  setup:
    <<: *airflow
    build: {context: .., dockerfile: infra/Dockerfile}
    restart: "no"
    command:
      - sh
      - -c
      - python -c "import s3fs; s3fs.S3FileSystem().makedirs('cobra', exist_ok=True)" && airflow db migrate
    depends_on:
      postgres: {condition: service_healthy}
      store: {condition: service_healthy}

  mlflow:
    <<: *cobra
    command: >-
      mlflow server --host 0.0.0.0 --port 5000 --workers 2 --artifacts-destination /state/mlflow
      --allowed-hosts mlflow:5000,127.0.0.1:5000,localhost:5000
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://cobra:${DATABASE_PASSWORD:?see docs/deploying.md}@postgres:5432/mlflow
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    depends_on:
      postgres: {condition: service_healthy}
    ports: ["127.0.0.1:5000:5000"]

  spark-master:
    <<: *cobra
    command: spark-class org.apache.spark.deploy.master.Master --host spark-master --port 7077
    environment:
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false

  spark-worker:
    <<: *cobra
    command: spark-class org.apache.spark.deploy.worker.Worker --work-dir /state/spark spark://spark-master:7077
    environment:
      <<: *store
      SPARK_WORKER_CORES: ${WORKER_CORES:-2}
      # Each job leaves a copy of its jars.
      SPARK_WORKER_OPTS: -Dspark.worker.cleanup.enabled=true -Dspark.worker.cleanup.appDataTtl=3600
    deploy: {replicas: 2}

  api-server:
    <<: *airflow
    command: airflow api-server --host 0.0.0.0 --port 8080
    ports: ["127.0.0.1:8080:8080"]

  scheduler:
    <<: *airflow
    command: airflow scheduler --skip-serve-logs

  dag-processor:
    <<: *airflow
    command: airflow dag-processor

volumes:
  database:
  state:
  store:
