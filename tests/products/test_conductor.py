import pytest

INVENTORY = "pools: {}\nconductor: {services: {spark: {baseFile: spark.xml, gpusPerInstance: 2, exclusive: true}}}"
SC = "http://www.platform.com/ego/2005/05/schema/sc"
GPUS = [
    "<sc:UseGPU>true</sc:UseGPU>",
    "<sc:ExclusiveGPU>true</sc:ExclusiveGPU>",
    "<sc:InstanceToSlotRatio>1:2</sc:InstanceToSlotRatio>",
]


@pytest.fixture
def with_gpus(overlay):
    return lambda xml: overlay(INVENTORY, {"inventories/spark.xml": xml}).text("conductor/spark.xml")


def profile(children):
    return f'<sc:ServiceDefinition xmlns:sc="{SC}">{children}</sc:ServiceDefinition>'


def test_all_else_is_kept_byte_for_byte_and_a_second_pass_changes_nothing(with_gpus):
    head = f"""<?xml version='1.0' encoding='utf-8'?>
<!-- <sc:UseGPU>false</sc:UseGPU> -->
<?editor keep?>
<sc:ServiceDefinition   ServiceName='a>b' xmlns:sc="{SC}"
    xmlns:xsd="http://www.w3.org/2001/XMLSchema" >
\t<sc:Description>Größe &amp; &#233; &quot; <![CDATA[<raw> &]]> {{{{ jinja }}}}</sc:Description >
\t<sc:Priority note="a/>b" />"""
    tail = """

\t<sc:ControlPolicy><sc:UseGPU type="xsd:string">${EGO_TOP} @NAME@</sc:UseGPU></sc:ControlPolicy>\x20
</sc:ServiceDefinition>
<!-- no final newline -->"""
    result = with_gpus((head + tail).encode())
    assert result == "\n\t".join([head, *GPUS]) + tail
    assert with_gpus(result.encode()) == result


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("<sc:Version>1</sc:Version>", "<sc:Version>1</sc:Version>" + "".join(GPUS)),
        ("<sc:ControlPolicy/>", "".join(GPUS) + "<sc:ControlPolicy/>"),
        ("<sc:Version a='>'/>", "<sc:Version a='>'/>" + "".join(GPUS)),
        (
            "<sc:InstanceToSlotRatio>1:1</sc:InstanceToSlotRatio><sc:ExclusiveGPU/><sc:UseGPU>FALSE</sc:UseGPU>",
            "".join(reversed(GPUS)),
        ),
    ],
)
def test_where_the_parameters_go(with_gpus, before, after):
    assert with_gpus(profile(before)) == profile(after)


def test_the_profiles_own_prefix_is_used(with_gpus):
    result = with_gpus(f'<ServiceDefinition xmlns="{SC}"><Version/></ServiceDefinition>')
    assert "<Version/><UseGPU>true</UseGPU>" in result


def test_another_encoding_becomes_utf_8_and_says_so(with_gpus):
    xml = '<?xml version="1.0" encoding="windows-1252"?>' + profile("<sc:Description>é€</sc:Description>")
    assert with_gpus(xml.encode("cp1252")) == with_gpus(xml.replace("windows-1252", "UTF-8"))


@pytest.mark.parametrize(
    ("xml", "line", "says"),
    [
        (profile("\n<sc:Version>\n"), 3, "mismatched tag"),
        ("<Service/>", 1, "not sc:ServiceDefinition"),
        (profile(""), 1, "is empty"),
        (('<?xml version="1.0" encoding="UTF-8"?>' + profile("<sc:Version/>")).encode("utf-16"), 1, "encoding"),
        ('<?xml version="1.0" encoding="nonsense"?><a/>', 1, "encoding"),
    ],
)
def test_a_file_that_is_no_profile(check, xml, line, says):
    [finding] = check(INVENTORY, {"inventories/spark.xml": xml})
    assert (finding.rule, finding.file, finding.line) == ("invalid-base-file", "inventories/spark.xml", line)
    assert says in finding.message
