// PRU0: drives the ADS8556 and puts its frames in the queue.
//
// It accesses nothing outside the PRU subsystem, so DDR cannot delay it. Twice a frame it waits for an exact count of
// the subsystem's timer, so the time that loads and stores need does not matter either. Only single-cycle instructions
// run between those waits and the pin changes. The numbers in the margin are cycles since the sampling instant.

#include "definitions.h"

#if PIN_SDO_B != PIN_SDO_A + 1 || PIN_SDO_C != PIN_SDO_B + 1
#error "The three data lines are shifted in as neighbouring bits"
#endif

#define IDLE mov r0, r0
#define PINS_AT_REST ((1 << PIN_FS) | (1 << PIN_SCLK))

#define scratch     r0
#define place       r1
#define control     r2
#define back        r3.w0   // return address
#define bits        r3.b2
#define settling    r3.b3
#define timer       r4
#define queue       r5
#define period      r6
#define instant     r7      // timer count of this frame's sampling instant
#define due         r8      // timer count at which `wait` ends
#define sampled     r9
#define line_a      r10     // as shifted in: the pair's first channel in the upper half
#define line_b      r11
#define line_c      r12
#define frame_a     r13     // as stored: the first channel in the lower half
#define frame_b     r14
#define frame_c     r15
#define stop        r16
#define status      r17
#define sync_pin    r18     // the sync pin's mask, or zero on a node that does not send sync
#define sync_flip   r19     // sync_pin in a frame with an edge, otherwise zero
#define sync_left   r20     // frames until the next edge
#define sync_draw   r21
#define shortest    r22     // these seven are loaded together
#define span        r23
#define mask        r24
#define random_x    r25
#define random_y    r26
#define random_z    r27
#define random_w    r28

        .sect   ".text"
        .global main
main:
        ldi     r30, PINS_AT_REST
        ldi     control, CONTROL_BLOCK
        ldi32   queue, SHARED_RAM
        lbbo    &period, control, CONTROL_FRAME_CYCLES, 4
        lbbo    &sampled, control, CONTROL_FIRST_FRAME, 4
        lbbo    &sync_pin, control, CONTROL_SYNC_OUTPUT, 4
        lsl     sync_pin, sync_pin, PIN_SYNC_OUT
        lbbo    &shortest, control, CONTROL_SYNC_SHORTEST, 12 + 4 * SEED_WORDS
        mov     sync_left, shortest
        ldi     sync_draw, 0
        ldi     settling, SETTLING_FRAMES + 1   // the first pass has no frame yet

// Make the timer count every cycle, whatever settings other firmware left behind.
        ldi32   timer, TIMER_CLOCK
        ldi     scratch, 1
        sbbo    &scratch, timer, 0, 4
        ldi32   timer, TIMER_CONFIG
        ldi     scratch, 0
        sbbo    &scratch, timer, TIMER_COMPARE - TIMER_CONFIG, 4
        sbbo    &scratch, timer, TIMER_COMPENSATION - TIMER_CONFIG, 4
        ldi     scratch, TIMER_COUNT_CYCLES
        sbbo    &scratch, timer, 0, 4

// Reset the converter at every start, since a core that was stopped in mid-frame may have left it powered down.
        ldi32   scratch, POWER_UP_CYCLES
        jal     back, pause
        lbbo    &due, timer, TIMER_COUNT - TIMER_CONFIG, 4
        set     r30, r30, PIN_RESET
        ldi     scratch, RESET_CYCLES
        jal     back, pause
        clr     r30, r30, PIN_RESET
        ldi     scratch, RESET_CYCLES
        jal     back, pause
        lbbo    &instant, timer, TIMER_COUNT - TIMER_CONFIG, 4
        ldi     status, STATUS_NO_TIMER
        qbeq    finish, instant, due
        ldi     status, STATUS_RUNNING
        sbbo    &status, control, CONTROL_STATUS, 4

next_frame:
        add     instant, instant, period
        mov     due, instant
        jal     back, wait
        set     r30, r30, PIN_CONVST            // 0

// During the conversion, reorder the previous frame's channels and step Marsaglia's xorshift128 (period 2^128 - 1).
        mov     frame_a.w0, line_a.w2
        mov     frame_a.w2, line_a.w0
        mov     frame_b.w0, line_b.w2
        mov     frame_b.w2, line_b.w0
        mov     frame_c.w0, line_c.w2
        mov     frame_c.w2, line_c.w0
        lsl     scratch, random_x, 11
        xor     scratch, scratch, random_x
        mov     random_x, random_y
        mov     random_y, random_z
        mov     random_z, random_w
        lsr     random_w, random_w, 19
        xor     random_w, random_w, random_z
        xor     random_w, random_w, scratch
        lsr     scratch, scratch, 8
        xor     random_w, random_w, scratch
#if BUSY_HIGH_CYCLE > 17
#error "BUSY is tested before it can have risen"
#endif
        qbbc    no_converter, r31, PIN_BUSY     // 17

// The next sync interval is the newest random draw within the span. Rejecting the others keeps the intervals uniform.
        and     scratch, random_w, mask
        qblt    drawn, scratch, span            // if span < scratch
        mov     sync_draw, scratch
drawn:
        ldi     sync_flip, 0
        sub     sync_left, sync_left, 1
        qbne    hand_on, sync_left, 0
        mov     sync_flip, sync_pin
        add     sync_left, shortest, sync_draw

hand_on:
        qbeq    settled, settling, 0
        sub     settling, settling, 1
        jmp     handed_on
settled:
        ldi     place, QUEUE_FRAMES - 1
        and     place, place, sampled
        lsl     scratch, place, 1
        add     place, place, scratch
        lsl     place, place, 2                 // times FRAME_BYTES
        sbbo    &frame_a, queue, place, FRAME_BYTES
        add     sampled, sampled, 1
        sbbo    &sampled, control, CONTROL_SAMPLED, 4
handed_on:
        lbbo    &stop, control, CONTROL_STOP, 4

// CONVST stays high until BUSY has fallen, or the converter powers down.
        ldi     due, BUSY_LOW_CYCLE
        add     due, due, instant
        jal     back, wait
        qbbs    converter_stuck, r31, PIN_BUSY  // 266
        clr     r30, r30, PIN_CONVST            // 267
        clr     r30, r30, PIN_FS                // 268
        xor     r30, r30, sync_flip             // 269: after one conversion, and long before the next
        ldi     bits, 32
        IDLE
        IDLE
        IDLE
        IDLE
        IDLE

// R31 is read 11 cycles after SCLK rose, by when a bit shifted on that edge has arrived. That is also 3 cycles after
// SCLK fell, too soon for a bit shifted on the falling edge. So the same bit is read whichever edge the converter uses.
next_bit:
        clr     r30, r30, PIN_SCLK              // 276 + 12 i
        sub     bits, bits, 1
        IDLE
        lsl     scratch, r31, 31 - PIN_SDO_C    // 279 + 12 i
        set     r30, r30, PIN_SCLK              // 280 + 12 i
        add     scratch, scratch, scratch       // each line's bit goes through the carry
        adc     line_c, line_c, line_c
        add     scratch, scratch, scratch
        adc     line_b, line_b, line_b
        add     scratch, scratch, scratch
        adc     line_a, line_a, line_a
        qbne    next_bit, bits, 0
        set     r30, r30, PIN_FS                // 660
        qbeq    next_frame, stop, 0

        ldi     status, STATUS_STOPPED
        jmp     finish
no_converter:
        ldi     status, STATUS_NO_CONVERTER
        jmp     finish
converter_stuck:
        ldi     status, STATUS_CONVERTER_STUCK
        jmp     finish
late:
        ldi     status, STATUS_LATE
finish:
        ldi     r30, PINS_AT_REST
        sbbo    &status, control, CONTROL_STATUS, 4
        halt

// Returns a fixed number of cycles after the timer reaches `due`. Polling would jitter by the length of its loop, so
// this reads the timer once and counts down the remaining cycles.
wait:
        lbbo    &scratch, timer, TIMER_COUNT - TIMER_CONFIG, 4
        sub     scratch, due, scratch
        qbbs    late, scratch, 31
// Lasts `scratch` cycles plus a fixed overhead.
pause:
        qbbc    even, scratch, 0
        IDLE
even:
        lsr     scratch, scratch, 1
        add     scratch, scratch, 1
count_off:
        sub     scratch, scratch, 1
        qbne    count_off, scratch, 0
        jmp     back
