#!/bin/sh
# Runs `systemd --user` for an unprivileged user, cut off from the machine's own init.
#
#   user_manager.sh CGROUP HOME UID TOOLS
#
# As root. CGROUP is a new cgroup v2 folder. TOOLS, if it exists, appears as /run/tools.
set -eu
cgroup=$1 home=$2 user=$3 tools=$4

if [ "$$" != 1 ]; then
    chown -R "$user:$user" "$cgroup"
    echo "$$" >"$cgroup/cgroup.procs"
    exec unshare --mount --pid --cgroup --fork --kill-child --mount-proc sh "$0" "$@"
fi

mount -t tmpfs tmpfs /run
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir -p /run/systemd/system /run/units /run/tools "/run/user/$user"
chown "$user:$user" "/run/user/$user"
if [ -d "$tools" ]; then mount --bind -o ro "$tools" /run/tools; fi
for target in default basic sockets shutdown; do
    printf '[Unit]\nDefaultDependencies=no\n' >"/run/units/$target.target"
done

env -i HOME="$home" PATH=/usr/bin:/bin XDG_RUNTIME_DIR="/run/user/$user" \
    SYSTEMD_UNIT_PATH="$home/.config/systemd/user:/run/units" \
    SYSTEMD_GENERATOR_PATH=/run/none SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/run/none \
    setpriv --reuid "$user" --regid "$user" --clear-groups \
    /lib/systemd/systemd --user --log-target=console &
wait
