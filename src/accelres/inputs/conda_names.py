"""What conda's package names mean on PyPI. The two sets of names are separate, so only listed ones are trusted."""

import re

# The same project under the same name. These are locked.
_SAME = """
    absl-py accelerate aiohttp albumentations altair astropy av beautifulsoup4 biopython black bokeh boto3 catboost
    cffi click cloudpickle colorama configargparse cython dask datasets diffusers dill easydict einops fastapi filelock
    fire flake8 flask fsspec ftfy fvcore gdown gensim geopandas gitpython gradio grpcio gym gymnasium h5py
    huggingface-hub hydra-core imageio imageio-ffmpeg iopath ipykernel ipython ipywidgets isort jinja2 joblib jupyter
    jupyterlab kornia librosa lightgbm lightning loguru lxml matplotlib mlflow mypy natsort nibabel nltk networkx
    notebook numba numexpr numpy omegaconf onnx onnxruntime openpyxl optuna packaging pandas peft pillow plotly plyfile
    pre-commit protobuf psutil pyarrow pycocotools pydantic pydicom pytest python-dateutil python-dotenv
    pytorch-lightning pyyaml rasterio regex requests rich safetensors scikit-image scikit-learn scipy seaborn
    sentencepiece shapely six spacy statsmodels streamlit sympy tabulate tensorboard tensorboardx termcolor tifffile
    tiktoken timm tokenizers torchaudio torchmetrics torchtext torchvision tqdm transformers trimesh typer
    typing-extensions umap-learn uvicorn wandb xarray xformers xgboost yacs zarr
"""
_RENAMED = {
    **dict.fromkeys(("pytorch", "pytorch-cpu", "pytorch-gpu", "torch"), "torch"),
    **dict.fromkeys(("opencv", "py-opencv"), "opencv-python"),
    **{f"python-{name}": name for name in ("blosc", "duckdb", "flatbuffers", "graphviz", "lmdb", "xxhash")},
    **{f"{name}-base": name for name in ("matplotlib", "numpy", "seaborn")},
    "msgpack-python": "msgpack",
    "py-xgboost": "xgboost",
    "pyg": "torch-geometric",
    "pysoundfile": "soundfile",
    "pytables": "tables",
    "pytorch-geometric": "torch-geometric",
}
PYPI_NAMES = {name: name for name in _SAME.split()} | _RENAMED

# In conda these are programs and C libraries. A namesake on PyPI is another project, or is numbered otherwise.
_NATIVE = re.compile(
    r"_.*|lib(?!rosa|cst).*|(cuda|xorg|intel|mkl|gcc|gxx|r)(-.*)?|.*-(linux|osx|win)-(64|aarch64|arm64)"
    r"|blas|blosc|brotli|bzip2|ca-certificates|cmake|cudatoolkit(-dev)?|cudnn|docker|expat|ffmpeg|flatbuffers|freetype"
    r"|giflib|git|git-lfs|gmp|gnutls|graphviz|hdf5|icu|jpeg|jq|lame|lcms2|ld-impl.*|lerc|lmdb|lz4-c|make|mpc|mpfr|nccl"
    r"|ncurses|nettle|ninja(-base)?|nodejs|openh264|openjpeg|openssl|pandoc|python-abi|pytorch-(cuda|mutex)|re2"
    r"|readline|redis|snappy|sox|sqlite|swig|tbb|tk|torchtriton|tzdata|wget|x264|xxhash|xz|yaml|zeromq|zlib|zstd"
)


def is_native(name: str) -> bool:
    return _NATIVE.fullmatch(name) is not None
