/* Code only. The default script would add a data segment, which remoteproc would write over the cores' RAM. */
OUTPUT_FORMAT("elf32-pru")
OUTPUT_ARCH(pru)
ENTRY(main)

/* GNU ld tells instruction addresses from data by this origin; remoteproc masks it off. */
MEMORY { instructions (x) : ORIGIN = 0x20000000, LENGTH = 8K }

SECTIONS {
    .text : { *(.text) } > instructions
    /DISCARD/ : { *(*) }
}
