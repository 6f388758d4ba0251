# MLflow behind a password, with runs in PostgreSQL and artifacts in S3. docs/deploying.md lists the variables.
name: idiomgrid-mlflow

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
      retries: 20

  mlflow:
    build:
      dockerfile_inline: |
        FROM python:3.12-slim
        RUN pip install --no-cache-dir "mlflow[auth]==3.18.2" boto3 psycopg2-binary
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --app-name=basic-auth
      - --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
      - --artifacts-destination=${MLFLOW_ARTIFACTS:?such as s3://bucket/mlflow}
      - --allowed-hosts=${MLFLOW_ADDRESS:-localhost:5000},localhost:5000,127.0.0.1:5000
      - --cors-allowed-origins=http://${MLFLOW_ADDRESS:-localhost:5000},https://${MLFLOW_ADDRESS:-localhost:5000}
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_TRACKING_PASSWORD:?}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SECRET_KEY:?}
      MLFLOW_DISABLE_TELEMETRY: "true"
      # Passed on where they are set.
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
      AWS_DEFAULT_REGION:
      AWS_ENDPOINT_URL:
    # MLflow keeps its user accounts in the working folder.
    working_dir: /accounts
    volumes: ["accounts:/accounts"]
    ports: ["${MLFLOW_BIND:-127.0.0.1}:5000:5000"]

volumes:
  postgres:
  accounts:
