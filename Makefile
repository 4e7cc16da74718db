# make         builds build/lazuli, build/liblazuli.so and build/examples/*
# make run     trains a small model
# make test    runs the C and Python tests
# make gpt2    downloads distilgpt2 and continues PROMPT
# make bench   times Lazuli beside XLA and PyTorch, and rewrites the figures in docs/
#
# All but the first install what they lack: Debian packages with apt-get, and Python ones in VENV.

BUILD ?= build
VENV ?= .venv
CMAKE_FLAGS ?=
PROMPT ?= The best way to make a compiler fast is

PACKAGES = gcc libc6-dev cmake ninja-build pkg-config libsleef-dev libjansson-dev libzip-dev \
           libpcre2-dev libcmocka-dev libopenblas0
TEST_PACKAGES = python3-venv

PYTHON = $(VENV)/bin/python
SUDO = $(if $(filter 0,$(shell id -u)),,sudo)
apt_install = dpkg -s $(1) >/dev/null 2>&1 || { $(SUDO) apt-get update && \
              $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(1); }

.PHONY: all ready packages run test gpt2 bench clean

all:
	cmake -S . -B $(BUILD) -G Ninja $(CMAKE_FLAGS)
	cmake --build $(BUILD) --target lazuli_cli examples/all

packages:
	@$(call apt_install,$(PACKAGES))

ready: packages
	@$(MAKE) --no-print-directory all

$(VENV)/installed: tests/requirements.txt
	@$(call apt_install,$(TEST_PACKAGES))
	python3 -m venv $(VENV)
	$(PYTHON) -m pip install --quiet --no-compile -r $<
	touch $@

run: ready
	$(BUILD)/examples/train

test: ready $(VENV)/installed
	cmake --build $(BUILD)
	ctest --test-dir $(BUILD) --output-on-failure -j $(shell nproc)
	LAZULI_BUILD=$(BUILD) $(PYTHON) -m pytest -q -rs tests/python

models/distilgpt2/model.safetensors: | $(VENV)/installed
	$(VENV)/bin/hf download distilbert/distilgpt2 config.json vocab.json merges.txt model.safetensors \
	    --local-dir $(@D)

gpt2: ready models/distilgpt2/model.safetensors
	$(BUILD)/examples/gpt2 --model models/distilgpt2 --prompt "$$PROMPT"
gpt2: export PROMPT := $(value PROMPT)

bench: ready $(VENV)/installed
	$(PYTHON) bench/report.py --build $(BUILD)

clean:
	rm -rf $(BUILD)
