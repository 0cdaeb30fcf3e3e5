//! The numbers of functions and operations, from `<openssl/core_dispatch.h>`.

use std::ffi::c_int;

pub(super) const OSSL_OP_KEYMGMT: c_int = 10;
pub(super) const OSSL_OP_KEM: c_int = 14;
pub(super) const OSSL_OP_STORE: c_int = 22;

pub(super) const OSSL_FUNC_CORE_GET_PARAMS: c_int = 2;
pub(super) const OSSL_FUNC_PROVIDER_REGISTER_CHILD_CB: c_int = 105;
pub(super) const OSSL_FUNC_PROVIDER_DEREGISTER_CHILD_CB: c_int = 106;
pub(super) const OSSL_FUNC_PROVIDER_NAME: c_int = 107;

pub(super) const OSSL_FUNC_PROVIDER_TEARDOWN: c_int = 1024;
pub(super) const OSSL_FUNC_PROVIDER_GETTABLE_PARAMS: c_int = 1025;
pub(super) const OSSL_FUNC_PROVIDER_GET_PARAMS: c_int = 1026;
pub(super) const OSSL_FUNC_PROVIDER_QUERY_OPERATION: c_int = 1027;
pub(super) const OSSL_FUNC_PROVIDER_GET_CAPABILITIES: c_int = 1030;

pub(super) const OSSL_FUNC_KEYMGMT_NEW: c_int = 1;
pub(super) const OSSL_FUNC_KEYMGMT_GEN_INIT: c_int = 2;
pub(super) const OSSL_FUNC_KEYMGMT_GEN_SET_PARAMS: c_int = 4;
pub(super) const OSSL_FUNC_KEYMGMT_GEN_SETTABLE_PARAMS: c_int = 5;
pub(super) const OSSL_FUNC_KEYMGMT_GEN: c_int = 6;
pub(super) const OSSL_FUNC_KEYMGMT_GEN_CLEANUP: c_int = 7;
pub(super) const OSSL_FUNC_KEYMGMT_LOAD: c_int = 8;
pub(super) const OSSL_FUNC_KEYMGMT_FREE: c_int = 10;
pub(super) const OSSL_FUNC_KEYMGMT_GET_PARAMS: c_int = 11;
pub(super) const OSSL_FUNC_KEYMGMT_GETTABLE_PARAMS: c_int = 12;
pub(super) const OSSL_FUNC_KEYMGMT_SET_PARAMS: c_int = 13;
pub(super) const OSSL_FUNC_KEYMGMT_SETTABLE_PARAMS: c_int = 14;
pub(super) const OSSL_FUNC_KEYMGMT_QUERY_OPERATION_NAME: c_int = 20;
pub(super) const OSSL_FUNC_KEYMGMT_HAS: c_int = 21;
pub(super) const OSSL_FUNC_KEYMGMT_EXPORT: c_int = 42;
pub(super) const OSSL_FUNC_KEYMGMT_EXPORT_TYPES: c_int = 43;

pub(super) const OSSL_FUNC_KEM_NEWCTX: c_int = 1;
pub(super) const OSSL_FUNC_KEM_ENCAPSULATE_INIT: c_int = 2;
pub(super) const OSSL_FUNC_KEM_ENCAPSULATE: c_int = 3;
pub(super) const OSSL_FUNC_KEM_DECAPSULATE_INIT: c_int = 4;
pub(super) const OSSL_FUNC_KEM_DECAPSULATE: c_int = 5;
pub(super) const OSSL_FUNC_KEM_FREECTX: c_int = 6;

pub(super) const OSSL_FUNC_STORE_OPEN: c_int = 1;
pub(super) const OSSL_FUNC_STORE_SET_CTX_PARAMS: c_int = 4;
pub(super) const OSSL_FUNC_STORE_LOAD: c_int = 5;
pub(super) const OSSL_FUNC_STORE_EOF: c_int = 6;
pub(super) const OSSL_FUNC_STORE_CLOSE: c_int = 7;
