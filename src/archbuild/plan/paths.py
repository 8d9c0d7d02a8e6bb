"""The fixed paths at which a build sees its files in the sandbox, on every machine."""

ROOT = "/archbuild"
TOOLCHAIN = f"{ROOT}/toolchain"
PYTHON = f"{ROOT}/python"
ENVIRONMENT = f"{ROOT}/env"
TOOLS = f"{ROOT}/tools"
JUDGE = f"{ROOT}/judge"
WORK = f"{ROOT}/work"
COMPILER_CACHE = f"{ROOT}/compiler-cache"
WRITABLE = (WORK, COMPILER_CACHE)
# Folders within WORK. Each extra source is in a subfolder of SOURCES_FOLDER, by its name.
PROJECT_FOLDER = "src"
SOURCES_FOLDER = "sources"
SCRIPTS_FOLDER = "archbuild-scripts"
# Links within ENVIRONMENT and TOOLCHAIN to the folders that are named after Python's version.
SITE_PACKAGES = "site-packages"
PYTHON_HEADERS = "include/python3"
