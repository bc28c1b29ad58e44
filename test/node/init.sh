#!/bin/sh
# Process 1 of the virtual machine. It must never run on the host.
[ $$ = 1 ] && [ -e /etc/shipstep-guest ] || exit 1
export PATH=/usr/sbin:/usr/bin
# Garbage collection and preemption by signals are slow under emulation.
export GOGC=400 GODEBUG=asyncpreemptoff=1

for entry in devtmpfs:/dev proc:/proc sysfs:/sys cgroup2:/sys/fs/cgroup tmpfs:/run devpts:/dev/pts tmpfs:/dev/shm; do
  mkdir -p "${entry#*:}"
  mount -t "${entry%:*}" none "${entry#*:}"
done
mount --make-rshared /
modprobe -a virtio_pci virtio_blk virtio_net overlay nf_conntrack br_netfilter

# The second disk is a tar file of this boot's credentials, and any further disk is an image.
mkdir /boot-files
tar -C /boot-files -xf /dev/vda

# The API server reaches a kubelet by its node's name, which has to lead to the forwarded port.
hostname localhost
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
ip route add default via 10.0.2.2
sysctl -qw net.ipv4.ip_forward=1
iptables --table nat --append POSTROUTING --source 10.244.0.0/16 --out-interface eth0 --jump MASQUERADE

# A registry without images, so that a pull fails as it does for a wrong tag.
mkdir /registry
httpd -h /registry -p 127.0.0.1:5000

containerd --log-level=warn &
while [ ! -S /run/containerd/containerd.sock ]; do sleep 0.5; done
for image in /dev/vd[b-z]; do ctr --namespace k8s.io images import - <"$image"; done

cd /boot-files
nice kube-proxy --kubeconfig=kubeconfig --bind-address=10.0.2.15 --cluster-cidr=10.244.0.0/16 \
  --iptables-min-sync-period=3s --iptables-sync-period=10m &
nice -n 5 kubelet --kubeconfig=kubeconfig --config=kubelet.json --node-ip=10.0.2.15 --housekeeping-interval=5m &
# Waiting also reaps the orphans.
while true; do sleep 86400 & wait; done
