use heddle_yarn_proto::{ContainerLaunchContextProto, NodeLabelProto, ResourceRequestProto};
use prost::Message;

#[test]
fn a_launch_context_keeps_the_parts_that_only_a_node_manager_reads() {
    // Each opaque part holds field 99, which no version of Hadoop has.
    let part = |field: u8| [field << 3 | 2, 3, 0x98, 0x06, field];
    let encoded = [part(1), part(1), part(3), part(6), part(7), part(8)].concat();
    let context = ContainerLaunchContextProto::decode(encoded.as_slice()).unwrap();
    assert_eq!(context.encode_to_vec(), encoded);
}

#[test]
fn absent_fields_have_hadoops_defaults() {
    let request = ResourceRequestProto::default();
    assert!(request.relax_locality());
    assert_eq!(request.allocation_request_id(), -1);
    assert!(NodeLabelProto::default().is_exclusive());
}
