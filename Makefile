PYTHON ?= python3
# How many tox environments run at once.
JOBS ?= 2
# Frameworks or targets, with commas between them: make matrix ONLY=torch,onnxsim
ONLY ?=
# The version of Python on the machine that the GPU bundle is for.
GPU_PYTHON ?= 3.12

TOOLS := build/tools
TOX := $(TOOLS)/bin/tox
RUN := $(TOX) run-parallel --parallel $(JOBS) --parallel-no-spinner --only='$(ONLY)'

.PHONY: matrix test generate bench gpu-bundle clean

matrix: $(TOX)
	@$(RUN) --matrix; status=$$?; \
		[ ! -e build/matrix.html ] || echo "The matrix is in $(CURDIR)/build/matrix.html"; \
		exit $$status

test: $(TOX)
	sh .ci/install-browser
	$(RUN)

generate: $(TOX)
	$(TOX) run -e generate

bench: $(TOX)
	$(TOX) run -e bench,report

gpu-bundle: $(TOX)
	$(TOOLS)/bin/python gpu/bundle.py --python-version $(GPU_PYTHON) build/gpu-bundle

clean:
	rm -rf build

$(TOX):
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("dropcheck needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/python -m pip install --quiet tox==4.71.1
