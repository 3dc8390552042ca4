# The firmware for both cores. Run it through the Makefile at the root (`make firmware`).
PYTHON ?= python3
BUILD ?= ../build/pru
OUT ?= ../node/noctule_node/pru
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/noctule/pru
PRU_SSP ?= /usr/lib/ti/pru-software-support-package
IMAGES := noctule-sampler.elf noctule-copier.elf

.PHONY: gnu clpru tools
.DELETE_ON_ERROR:
.SECONDARY:

gnu: $(IMAGES:%=$(BUILD)/gnu/%)
	install -m 644 $^ $(OUT)

clpru: $(IMAGES:%=$(BUILD)/clpru/%)

tools: $(TOOLS)/bin/pru-elf-ld $(TOOLS)/bin/pru-elf-run

$(TOOLS)/bin/pru-elf-ld:
	./build-tool.sh /usr/src/binutils/binutils-*.tar.xz $(TOOLS) gas ld

$(TOOLS)/bin/pru-elf-run:
	./build-tool.sh /usr/src/gdb.tar.xz $(TOOLS) sim

$(BUILD)/definitions.h: definitions.py $(wildcard ../node/noctule_node/pru/*.py)
	mkdir -p $(BUILD)/gnu $(BUILD)/clpru
	PYTHONPATH=../node $(PYTHON) definitions.py > $@

# The C preprocessor substitutes the named constants, because the two assemblers define constants differently.
PREPROCESS = cpp -P -undef -nostdinc -x assembler-with-cpp -I $(BUILD) $< -o $@

$(BUILD)/%.asm: %.S $(BUILD)/definitions.h
	$(PREPROCESS)

$(BUILD)/gnu/noctule-%.elf: $(BUILD)/%.asm firmware.ld | $(TOOLS)/bin/pru-elf-ld
	$(TOOLS)/bin/pru-elf-as --fatal-warnings -o $(@:.elf=.o) $<
	$(TOOLS)/bin/pru-elf-ld --no-relax --nmagic --strip-all -T firmware.ld -o $@ $(@:.elf=.o)

$(BUILD)/clpru/noctule-%.elf: $(BUILD)/%.asm
	@command -v clpru > /dev/null || { echo "clpru: not found. BeagleBone images have it; 'make firmware' does without." >&2; exit 1; }
	clpru --silicon_version=3 --endian=little --include_path=$(PRU_SSP)/include --obj_directory=$(@D) $< \
		--run_linker --entry_point=main --disable_auto_rts --output_file=$@ \
		$(PRU_SSP)/examples/am335x/PRU_gpioToggle/AM335x_PRU.cmd

$(BUILD)/noctule.dts: ../deploy/noctule.dts $(BUILD)/definitions.h
	$(PREPROCESS)

$(BUILD)/NOCTULE.dtbo: $(BUILD)/noctule.dts
	dtc --warning no-avoid_unnecessary_addr_size --symbols --in-format dts --out-format dtb --out $@ $<
