# The server alone. See "A small install" in docs/serving.md.
# The first stage has the C++ compiler that cityhash needs.
FROM python:3.14 AS build
COPY pyproject.toml setup.py /source/
COPY amzn_match /source/amzn_match
RUN AMZN_MATCH_INSTALL=serving pip install --no-cache-dir --prefix=/install /source

FROM python:3.14-slim
COPY --from=build /install /usr/local

# Numba keeps its compiled loops here. With a volume on it, only the first start compiles them.
ENV NUMBA_CACHE_DIR=/cache
RUN useradd --uid 1000 search && install -d -o search /cache
USER search

EXPOSE 8000
ENTRYPOINT ["amzn-match", "serve", "--index_dir=/index", "--host=0.0.0.0"]
