# One image for Airflow, MLflow, Spark and the server. Build it from the checkout's root.
FROM python:3.14-slim-trixie

RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-25-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*

COPY . /source
RUN pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --compile-bytecode \
        --constraint /source/requirements.txt "/source[cluster,postgres,s3,serve]"

RUN useradd --create-home --home-dir /state cobra
USER cobra
WORKDIR /state
CMD ["cobra", "--help"]
