#!/bin/sh
# A Slurm of two nodes, nodeA and nodeB, in the current folder. Run it as root inside new network, host-name,
# mount and PID namespaces: it then has only loopback, and its daemons end with it.
set -eu
ip link set lo up
ip address add 127.0.0.2/8 dev lo # without a second address, Slurm cannot resolve 127.0.0.1 here
echo "127.0.0.1 localhost nodeA nodeB $(hostname)" >hosts
mount --bind hosts /etc/hosts
mkdir state
mungekey -c -k key
munged -F -f --key-file="$PWD/key" --socket="$PWD/munge" --pid-file="$PWD/munge.pid" --seed-file="$PWD/seed" &
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$PWD/munge
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool.%n
SlurmctldPidFile=$PWD/controller.pid
SlurmdPidFile=$PWD/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MpiDefault=none
TopologyPlugin=topology/tree
NodeName=nodeA NodeAddr=127.0.0.1 Port=17001 CPUs=4
NodeName=nodeB NodeAddr=127.0.0.1 NodeHostname=nodeB Port=17002 CPUs=4
PartitionName=all Nodes=ALL Default=YES State=UP
END
. ./more.sh # a test's own mounts and settings
export SLURM_CONF="$PWD/slurm.conf"
until [ -S munge ]; do sleep 0.1; done
slurmctld -D &
for node in nodeA nodeB; do
  # Each node has a name and a boot id of its own, as two machines would.
  cat /proc/sys/kernel/random/uuid >"boot.$node"
  unshare --uts --mount sh -c \
    "hostname $node; mount --bind boot.$node /proc/sys/kernel/random/boot_id; exec slurmd -D -N $node" &
done
until [ "$(sinfo -h -t idle -o %D 2>/dev/null)" = 2 ]; do sleep 0.3; done
touch ready
wait
