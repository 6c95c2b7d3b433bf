ARG BASE=python:3.13-slim

FROM ${BASE} AS build
RUN pip install --no-cache-dir uv==0.13.15
ENV UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /build
# The dependencies come first, so that their layer outlasts changes to the source.
COPY pyproject.toml uv.lock ./
# Only `simulate --plot` needs Matplotlib, which is large and has large dependencies.
RUN uv export --locked --no-dev --no-emit-project --prune matplotlib --quiet -o requirements.txt
RUN uv venv /opt/pykueue && uv pip install --python /opt/pykueue --no-deps -r requirements.txt
COPY README.md LICENSE ./
COPY src src
RUN uv pip install --python /opt/pykueue --no-deps .

FROM ${BASE}
# The base image has no bytecode, and on a read-only filesystem every start would compile it anew.
RUN python -m compileall -q -x '/(test|tests|site-packages)/' /usr/local/lib/python3.*
COPY --from=build /opt/pykueue /opt/pykueue
ENV PATH=/opt/pykueue/bin:$PATH PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
ENTRYPOINT ["pykueue"]
CMD ["manager"]
