//! A NodeManager and an application master that speak Hadoop's protocols and run nothing.

mod container_port;
mod master;
mod node;

use heddle_yarn_proto::ResourceProto;

pub use self::container_port::Launch;
pub use self::master::Master;
pub use self::node::NodeManager;

pub fn resource(memory_mb: i64, vcores: i32) -> ResourceProto {
    ResourceProto {
        memory: Some(memory_mb),
        virtual_cores: Some(vcores),
        resource_value_map: Vec::new(),
    }
}
