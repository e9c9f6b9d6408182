# Untested: these containers have never been run. See docs/operations.md.
services:
  annie:
    build: .
    env_file:
      - path: .env
        required: false
    environment:
      ANNIE_HOME: /data
      ANNIE_CACHE: /cache
      ANNIE_DATABASE_URL: postgresql://annie:${POSTGRES_PASSWORD:?put a password of letters and digits in .env}@postgres/annie
    ports:
      - 127.0.0.1:7860:7860
    volumes:
      - home:/data
      - cache:/cache
    depends_on:
      postgres:
        condition: service_healthy
    # ANNIE_DRAIN_SECONDS, and time to finish the journals.
    stop_grace_period: 40s
    restart: unless-stopped

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: annie
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    # By default the log quotes failed statements, and with them what was said.
    command: postgres -c log_min_error_statement=panic -c log_error_verbosity=terse
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username annie
      interval: 5s
      retries: 20
    restart: unless-stopped

volumes:
  home:
  cache:
  postgres:
