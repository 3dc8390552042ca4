// PRU1: copies frames from the queue to the ring in DDR. Only this core ever waits for DDR.
//
// If DDR stalls for so long that the sampler overwrites unread frames in the queue, the copier records them as lost and
// skips ahead. Later frames still go to the ring slot that their count gives.

#include "definitions.h"

#define scratch     r0
#define place       r1
#define control     r2
#define queue       r3
#define ring        r4
#define ring_frames r5
#define ring_mask   r6
#define queue_mask  r7
#define status      r8      // these two are loaded together
#define sampled     r9
#define lost_from   r10     // these two are stored together
#define copied      r11
#define waiting     r12
#define overruns    r13
#define period      r14
#define batch       r16     // and the registers after it

#if CONTROL_SAMPLED != CONTROL_STATUS + 4 || BATCH_FRAMES * FRAME_BYTES > 4 * (30 - 16)
#error "The memory layout does not fit the registers"
#endif

        .sect   ".text"
        .global main
main:
// Enable the master port to DDR. It is disabled after a reset, and using it then would lock up the core.
        ldi32   place, SYSCFG
        lbbo    &scratch, place, 0, 4
        clr     scratch, scratch, SYSCFG_STANDBY_BIT
        sbbo    &scratch, place, 0, 4

        ldi     control, OTHER_CORE_RAM + CONTROL_BLOCK
        ldi32   queue, SHARED_RAM
        ldi     queue_mask, QUEUE_FRAMES - 1
        lbbo    &ring, control, CONTROL_RING_ADDRESS, 4
        lbbo    &ring_mask, control, CONTROL_RING_MASK, 4
        lbbo    &copied, control, CONTROL_FIRST_FRAME, 4
        lbbo    &period, control, CONTROL_FRAME_CYCLES, 4
        ldi     ring_frames, RING_FRAMES
        add     ring_frames, ring_frames, ring
        ldi     overruns, 0

next_batch:
        lbbo    &status, control, CONTROL_STATUS, 8
        sub     waiting, sampled, copied
        qbgt    rest, waiting, BATCH_FRAMES     // if BATCH_FRAMES > waiting

        and     place, copied, queue_mask
        lsl     scratch, place, 1
        add     place, place, scratch
        lsl     place, place, 2                 // times FRAME_BYTES
        lbbo    &batch, queue, place, BATCH_FRAMES * FRAME_BYTES

// Read the count again after the load, to be sure that the sampler had not begun to overwrite the batch.
        lbbo    &sampled, control, CONTROL_SAMPLED, 4
        sub     waiting, sampled, copied
        qblt    overrun, waiting, queue_mask    // if queue_mask < waiting

        and     place, copied, ring_mask
        lsl     scratch, place, 1
        add     place, place, scratch
        lsl     place, place, 2
        sbbo    &batch, ring_frames, place, BATCH_FRAMES * FRAME_BYTES
        add     copied, copied, BATCH_FRAMES
publish:
        sbbo    &copied, ring, RING_WRITTEN, 4
        jmp     next_batch

// Record the loss and resume with the newer half of the queue, which leaves room for another stall.
overrun:
        mov     lost_from, copied
        ldi     scratch, QUEUE_FRAMES / 2
        sub     copied, sampled, scratch
        and     copied.b0, copied.b0, 256 - BATCH_FRAMES
        and     place, overruns, LOSS_RECORDS - 1
        lsl     place, place, 3
        add     place, place, RING_LOSSES
        sbbo    &lost_from, ring, place, 8
        add     overruns, overruns, 1
        sbbo    &overruns, ring, RING_OVERRUNS, 4
        jmp     publish

// Nothing to copy yet. Wait two frames before polling again, so as not to contend for the sampler's RAM.
rest:
        qble    finish, status, STATUS_STOPPED  // if STATUS_STOPPED <= status
        mov     scratch, period
count_off:
        sub     scratch, scratch, 1
        qbne    count_off, scratch, 0
        jmp     next_batch

finish:
        halt
