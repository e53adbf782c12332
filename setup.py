import os
import runpy

from setuptools import find_packages, setup

# All that `Index`, `search --query`, `serve` and `rollback` need.
SERVING = [
    "absl-py>=2.5",
    "cityhash>=0.4.10",
    "faiss-cpu>=1.16,<2",
    "fastapi>=0.170",
    "fastapi-offline>=1.7",
    "filelock>=4.7",
    "numba>=0.68",
    "numpy>=2.5",
    "orjson>=3.13",
    "prometheus-client>=0.27",
    "pystemmer>=3.2,<4",
    "rapidfuzz>=4.1",
    "regex>=2027.1",
    "starlette>=1.11",
    "uvicorn[standard]>=0.59",
    "xxhash>=4.1",
]
REST = [
    "apache-beam>=2.79,<3",
    "duckdb>=2.0,<3",
    "google-crc32c>=1.9",
    "huggingface-hub>=2.9,<3",
    "jinja2>=3.1",
    "keras>=3.16,<4",
    "lxml>=6.2",
    "onnxruntime>=1.32,<2",
    "py3langid>=0.4",
    "pyarrow>=26.0",
    "pyspellchecker>=0.9",
    "python-dateutil>=2.9",
    "scipy>=1.18",
    "tensorboard>=2.22",
    "tensorflow>=2.22,<2.23",
    "tensorflow-serving-api>=2.21",
    "tensorflow-text>=2.22,<2.23",
    "tokenizers>=0.23,<1",  # Cohere's client, which calls /v1/rerank, does not install beside 1.
    "tqdm>=4.70",
]

setup(
    name="amzn_match",
    version=runpy.run_path("amzn_match/schema.py")["RELEASE"],
    description="Semantic product search that a shop trains on its own search logs",
    python_requires=">=3.14",
    packages=find_packages(include=["amzn_match*"]),
    package_data={
        "amzn_match": ["py.typed"],
        "amzn_match.evaluation": ["templates/*"],
        "amzn_match.server": ["static/*"],
    },
    install_requires=SERVING
    if os.environ.get("AMZN_MATCH_INSTALL") == "serving"
    else SERVING + REST,
    extras_require={
        "dask": ["apache-beam[dask]"],
        "s3": ["apache-beam[aws]"],
        "dev": [
            "apache-beam[aws,dask]",
            "bm25s",
            "cohere",
            "httpx",
            "hypothesis",
            "import-linter",
            "mypy",
            "onnx",
            "openai",
            "playwright",
            "pytest",
            "pytest-xdist",
            "pytrec-eval-terrier",
            "ruff",
            "schemathesis",
        ],
        "experiments": ["fasttext-community", "matplotlib"],
        "benchmarks": [
            "accelerate",
            "datasets",
            "model2vec[distill]",
            "sentence-transformers",
            "tantivy",
            "torch",
        ],
    },
    entry_points={"console_scripts": ["amzn-match = amzn_match.__main__:main"]},
)
