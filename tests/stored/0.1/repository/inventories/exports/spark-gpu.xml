<?xml version="1.0" encoding="UTF-8"?>
<!-- A made-up export. Write your own with: egosh service view spark-gpu -p -->
<sc:ServiceDefinition xmlns:sc="http://www.platform.com/ego/2005/05/schema/sc"
    xmlns:ego="http://www.platform.com/ego/2005/05/schema"
    xmlns:xsd="http://www.w3.org/2001/XMLSchema" ServiceName="spark-gpu">
  <sc:Version>1.2</sc:Version>
  <sc:Description>Spark executors with GPUs</sc:Description>
  <sc:MinInstances>1</sc:MinInstances>
  <sc:MaxInstances>4</sc:MaxInstances>
  <sc:ControlPolicy>
    <sc:StartType>MANUAL</sc:StartType>
  </sc:ControlPolicy>
  <sc:AllocationSpecification>
    <ego:ConsumerID>/Lab/Spark</ego:ConsumerID>
  </sc:AllocationSpecification>
  <sc:ActivityDescription>
    <ego:Attribute name="hostType" type="xsd:string">X86_64</ego:Attribute>
    <ego:ActivitySpecification>
      <ego:Command>${EGO_TOP}/lab/start-executor.sh @INSTANCE@</ego:Command>
    </ego:ActivitySpecification>
  </sc:ActivityDescription>
</sc:ServiceDefinition>
