#!/bin/sh
# Runs a command beside a one-node Slurm of its own, from Debian's slurmctld, slurmd and slurm-client.
# That Slurm listens on loopback and has no authentication, so use it on a machine that you do not share.
#
#     sh scripts/with_slurm.sh sinfo
set -eu
folder=$(mktemp -d)
mkdir "$folder/state" "$folder/spool"
host=$(hostname -s)
export SLURM_CONF="$folder/slurm.conf" PATH="$PATH:/usr/sbin"
cat >"$SLURM_CONF" <<END
ClusterName=clipcue
SlurmctldHost=$host(127.0.0.1)
NodeName=$host NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmctldPort=26817
SlurmdPort=26818
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthType=auth/none
CredType=cred/none
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/controller.pid
SlurmdPidFile=$folder/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MpiDefault=none
# Take the node as described, schedule at once, and make a small sweep meet the array limit.
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MaxArraySize=4
END

slurmctld -D >"$folder/log" 2>&1 &
controller=$!
slurmd -D >>"$folder/log" 2>&1 &
node=$!
trap 'scancel --partition all || true; kill "$controller" "$node" || true; wait; rm -rf "$folder"' EXIT
trap 'exit 1' HUP INT TERM

for _ in $(seq 60); do
    if [ "$(sinfo -h -o %t 2>/dev/null)" = idle ]; then
        "$@"
        exit
    fi
    sleep 0.5
done
cat "$folder/log" >&2
echo "error: Slurm did not start" >&2
exit 1
