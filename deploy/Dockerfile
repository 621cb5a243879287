# From the project's root: docker build -f deploy/Dockerfile -t recpfn .
FROM python:3.11-slim-bookworm
WORKDIR /app
# The kernels are compiled for every x86-64 processor with AVX2, so that they also fit other machines.
# On Arm, leave out both NUMBA settings.
ENV PATH=/app/venv/bin:$PATH RECPFN_CACHE=/app/cache NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=
COPY src src
COPY pyproject.toml pyproject.toml
COPY README.md README.md
COPY LICENSE LICENSE
COPY requirements.lock requirements.lock
COPY build_tools build_tools
RUN python -m venv /app/venv
# The build compiles the kernels, so it must get the same Numba as the installation. Older pips heed the first setting.
RUN PIP_CONSTRAINT=/app/requirements.lock PIP_BUILD_CONSTRAINT=/app/requirements.lock \
    pip install --quiet --no-cache-dir '.[serve,sql]'
RUN useradd --uid 1000 recpfn && mkdir /data /app/cache && chown -R recpfn /data /app/cache
USER recpfn
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/ready')"]
ENTRYPOINT ["recpfn"]
CMD ["serve", "/data/shop", "--host", "0.0.0.0"]
