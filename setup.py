import os
import runpy

from setuptools import find_packages, setup

# All that `Index`, `search --query`, `serve` and `rollback` need.
SERVING = [
    "absl-py>=2.1",
    "cityhash>=0.4.8",
    "faiss-cpu>=1.16,<2",
    "fastapi>=0.170",
    "fastapi-offline>=1.7",
    "filelock>=3.25",
    "numba>=0.63",
    "numpy>=2",
    "orjson>=3.10",
    "prometheus-client>=0.20",
    "pystemmer>=3,<4",
    "rapidfuzz>=3",
    "regex>=2024.11",
    "starlette>=1.11",
    "uvicorn[standard]>=0.30",
    "xxhash>=3.5",
]
REST = [
    "apache-beam>=2.79,<3",
    "duckdb>=2,<3",
    "google-crc32c>=1.7",
    "huggingface-hub>=1,<3",
    "jinja2>=3.1",
    "keras>=3.12,<4",
    "lxml>=6",
    "onnxruntime>=1.20,<2",
    "py3langid>=0.3",
    "pyarrow>=22",
    "pyspellchecker>=0.8",
    "python-dateutil>=2.8",
    "scipy>=1.15",
    "tensorboard>=2.22",
    "tensorflow>=2.22,<2.23",
    "tensorflow-serving-api>=2.21",
    "tensorflow-text>=2.22,<2.23",
    "tokenizers>=0.22,<1",
    "tqdm>=4.66",
]

setup(
    name="amzn_match",
    version=runpy.run_path("amzn_match/schema.py")["RELEASE"],
    description="Semantic product search that a shop trains on its own search logs",
    python_requires=">=3.11",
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
        "experiments": ["gensim", "matplotlib"],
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
