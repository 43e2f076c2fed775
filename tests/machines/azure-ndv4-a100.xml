<!-- A topology file for azure-ndv4-a100.json, in the form that NCCL reads. It holds only the grouping of that
     machine's GPUs and NICs: two of each share a switch, and each switch has a NUMA node. -->
<system version="1">
  <cpu numaid="0">
    <pci busid="ffff:ff:01.0">
      <pci busid="0003:00:00.0"/>
      <pci busid="0004:00:00.0"/>
      <pci busid="0103:00:00.0"/>
      <pci busid="0104:00:00.0"/>
    </pci>
  </cpu>
  <cpu numaid="1">
    <pci busid="ffff:ff:02.0">
      <pci busid="0001:00:00.0"/>
      <pci busid="0002:00:00.0"/>
      <pci busid="0101:00:00.0"/>
      <pci busid="0102:00:00.0"/>
    </pci>
  </cpu>
  <cpu numaid="2">
    <pci busid="ffff:ff:03.0">
      <pci busid="000d:00:00.0"/>
      <pci busid="000e:00:00.0"/>
      <pci busid="0107:00:00.0"/>
      <pci busid="0108:00:00.0"/>
    </pci>
  </cpu>
  <cpu numaid="3">
    <pci busid="ffff:ff:04.0">
      <pci busid="000b:00:00.0"/>
      <pci busid="000c:00:00.0"/>
      <pci busid="0105:00:00.0"/>
      <pci busid="0106:00:00.0"/>
    </pci>
  </cpu>
</system>
