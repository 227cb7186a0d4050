PYTHON ?= python3
# How many tox environments run at once.
JOBS ?= 2

TOOLS := build/tools
TOX := $(TOOLS)/bin/tox
RUN := $(TOX) run-parallel --parallel $(JOBS) --parallel-no-spinner
FRAMEWORKS := torch,paddle,mxnet,onnxruntime,onnxruntime-training,onnxscript,reference

.PHONY: matrix test bench clean

matrix: $(TOX)
	@$(RUN); status=$$?; echo "The matrix is in $(CURDIR)/build/matrix.html"; exit $$status

test: $(TOX)
	sh .ci/install-browser
	$(RUN) -e clean,unit,$(FRAMEWORKS),examples,lint,report

bench: $(TOX)
	$(TOX) run -e bench,report

clean:
	rm -rf build

$(TOX):
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("dropcheck needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/python -m pip install --quiet tox==4.71.1
