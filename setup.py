from setuptools import find_packages, setup

setup(
    name="amzn_match",
    description="Semantic product search that a shop trains on its own search logs",
    python_requires=">=3.11",
    packages=find_packages(include=["amzn_match*"]),
    package_data={"amzn_match": ["py.typed"], "amzn_match.evaluation": ["templates/*.html"]},
    install_requires=[
        "absl-py>=2.1",
        "apache-beam>=2.79,<3",
        "filelock>=3.20",
        "jinja2>=3.1",
        "keras>=3.12,<4",
        "numpy>=2",
        "pyarrow>=20",
        "pystemmer>=3,<4",
        "python-dateutil>=2.8",
        "rapidfuzz>=3",
        "scipy>=1.15",
        "tensorboard>=2.22",
        "tensorflow>=2.22,<2.23",
        "tensorflow-text>=2.22,<2.23",
        "tqdm>=4.66",
    ],
    extras_require={
        "dev": [
            "bm25s",
            "hypothesis",
            "import-linter",
            "mypy",
            "pytest",
            "pytrec-eval-terrier",
            "ruff",
        ],
        "experiments": ["accelerate", "datasets", "matplotlib", "sentence-transformers", "torch"],
    },
    entry_points={"console_scripts": ["amzn-match = amzn_match.__main__:main"]},
)
