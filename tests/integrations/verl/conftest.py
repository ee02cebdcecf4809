import os

# Set before `datasets` is imported: it counts each use of its Parquet reader by a request.
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}
os.environ |= {
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "VERL_USE_EXTERNAL_PLUGINS": "none",
}
