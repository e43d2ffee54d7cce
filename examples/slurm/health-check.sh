#!/bin/sh
# Drains this node when `gputopo check` finds an error. In slurm.conf:
#
#   HealthCheckProgram=/usr/local/sbin/health-check.sh
#   HealthCheckInterval=300
#
# Slurm only logs a health check's exit status, so the script has to drain the node itself. It never resumes one.

PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin # Slurm sets none; gputopo and scontrol must be here
export PATH
expected=/usr/local/etc/gputopo/expected.json # a sound host or the order; without it, the host is judged alone

set -- --format drain --timeout 45 # Slurm kills the script at 60 s
if [ -e "$expected" ]; then
  set -- "$@" --expect "$expected"
fi

# A gputopo that could not run prints no line, and that is no reason to drain.
line=$(gputopo check "$@")
status=$?
[ -n "$line" ] || exit $status

# A node that is out of service already keeps the reason that it has.
if [ "$(sinfo --all --noheader --nodes="$SLURMD_NODENAME" --format=%E | sort -u)" = none ]; then
  scontrol update NodeName="$SLURMD_NODENAME" State=drain Reason="gputopo: ${line#* }"
fi
