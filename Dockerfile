# Untested: this image has never been built. See docs/operations.md.
FROM python:3.11-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 annie \
    && install --directory --owner annie --mode 700 /data /cache

COPY . /src
RUN pip install --no-cache-dir --constraint /src/requirements.lock /src && rm -rf /src

USER annie
WORKDIR /data
ENV ANNIE_HOME=/data ANNIE_CACHE=/cache
VOLUME ["/data", "/cache"]
EXPOSE 7860

# The first start downloads models, which can take minutes.
HEALTHCHECK --start-period=10m CMD ["python", "-c", \
    "import urllib.request; urllib.request.urlopen('http://127.0.0.1:7860/healthz', timeout=5)"]
# tini passes SIGTERM to Annie alone, and reaps the servers that her commands leave to each other.
ENTRYPOINT ["tini", "--", "annie"]
CMD ["serve", "--host", "0.0.0.0"]
