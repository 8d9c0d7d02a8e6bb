"""The fixed paths at which a build sees its files, whatever the machine."""

ROOT = "/archbuild"
TOOLCHAIN = f"{ROOT}/toolchain"
PYTHON = f"{ROOT}/python"
ENVIRONMENT = f"{ROOT}/env"
WORK = f"{ROOT}/work"
# Within WORK: the project, and the folder that holds each extra source by its name.
PROJECT_FOLDER = "src"
SOURCES_FOLDER = "sources"
