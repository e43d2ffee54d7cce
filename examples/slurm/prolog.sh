#!/bin/sh
# Keeps a job off a node in which `gputopo check` finds an error. In slurm.conf:
#
#   Prolog=/usr/local/sbin/prolog.sh
#
# When a prolog fails, Slurm drains the node and requeues the job. So this fails only for a fault of the host, and
# not when gputopo itself cannot run: that would drain the whole cluster.

PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin # Slurm sets none; gputopo must be here
export PATH
expected=/usr/local/etc/gputopo/expected.json # a sound host or the order; without it, the host is judged alone

# These list only the job's GPUs, and it is the host that is judged.
unset CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL

set -- --format drain --timeout 45
if [ -e "$expected" ]; then
  set -- "$@" --expect "$expected"
fi

line=$(gputopo check "$@")
[ -n "$line" ] || exit 0
logger --tag gputopo "job $SLURM_JOB_ID not started: $line" # Slurm's own reason is only "Prolog error"
exit 1
