//! The provider interface: see OpenSSL's provider-base(7). Parameter names are those of
//! `<openssl/core_names.h>`.
//!
//! OpenSSL hands back only objects that we made, and keeps each alive while another refers to it.
//! That is why functions here can take them as references.

mod abi;
mod kem;
mod keys;
mod numbers;

use std::{
    ffi::{CStr, CString, c_char, c_int, c_uint, c_void},
    mem, ptr,
};

use abi::{Algorithm, Dispatch, Param, UNSIGNED_INTEGER, UTF8_PTR, dispatch, guarded, status};
use kempool_algorithms::hybrid::TLS_GROUPS;
use numbers::{OSSL_FUNC_CORE_GET_PARAMS, OSSL_OP_KEM, OSSL_OP_KEYMGMT};

use crate::{config::Config, host, offload::Offload};

const TLS_1_3: c_int = 0x0304;
const VERSION: &[u8] = concat!(env!("CARGO_PKG_VERSION"), "\0").as_bytes();

/// Two more names of the last hybrid group, so that one list of groups suits every OpenSSL.
///
/// From 3.5, a `/` in a list makes a server ask again for a hybrid share rather than take a
/// classical one. Those versions read the first name as two groups, and skip the second as a
/// repeat. Earlier ones know no `/`, and read it as one. Without the provider, none takes the list.
const ALIASES: [&CStr; 2] = [c"SecP384r1MLKEM1024/kempool", c"kempool"];

type GetParams = unsafe extern "C" fn(*const c_void, *mut Param) -> c_int;
type Callback = unsafe extern "C" fn(*const Param, *mut c_void) -> c_int;

static FUNCTIONS: &[Dispatch] = dispatch! {
    OSSL_FUNC_PROVIDER_TEARDOWN => abi::free::<Provider>,
    OSSL_FUNC_PROVIDER_GETTABLE_PARAMS => gettable_params,
    OSSL_FUNC_PROVIDER_GET_PARAMS => get_params,
    OSSL_FUNC_PROVIDER_QUERY_OPERATION => query_operation,
    OSSL_FUNC_PROVIDER_GET_CAPABILITIES => get_capabilities,
};

/// One load of the library.
struct Provider {
    offload: Offload,
    /// The groups' names, into which the two lists point.
    names: Vec<CString>,
    key_managers: Vec<Algorithm>,
    kems: Vec<Algorithm>,
}

impl Provider {
    fn new(offload: Offload) -> Option<Self> {
        let names = TLS_GROUPS.iter().map(|group| CString::new(group.name).ok());
        let names: Vec<CString> = names.collect::<Option<_>>()?;
        let list = |functions: [&'static [Dispatch]; TLS_GROUPS.len()]| {
            let algorithms = names.iter().zip(functions).map(|(name, table)| Algorithm {
                names: name.as_ptr(),
                properties: c"provider=kempool".as_ptr(),
                functions: table.as_ptr(),
                description: c"a hybrid TLS group, with ML-KEM on kempool".as_ptr(),
            });
            algorithms.chain([Algorithm::END]).collect()
        };
        Some(Self {
            offload,
            key_managers: list(keys::FUNCTIONS),
            kems: list([kem::FUNCTIONS; TLS_GROUPS.len()]),
            names,
        })
    }
}

/// The entry point. Reads the provider's section of the OpenSSL configuration.
///
/// # Safety
/// The arguments are those that OpenSSL gives a provider.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn OSSL_provider_init(
    core: *const c_void,
    mut offered: *const Dispatch,
    functions: &mut *const Dispatch,
    context: &mut *mut c_void,
) -> c_int {
    status(|| {
        // SAFETY: the list ends with number zero, and a function's number tells its type.
        let get = unsafe {
            while (*offered).id != OSSL_FUNC_CORE_GET_PARAMS {
                offered = ((*offered).id != 0).then(|| offered.add(1))?;
            }
            mem::transmute::<*const c_void, GetParams>((*offered).function)
        };
        let setting = |name: &'static CStr| {
            let mut value: *const c_char = ptr::null();
            // SAFETY: the list is valid, and OpenSSL answers with a string of its own or not at all.
            unsafe {
                get(
                    core,
                    [Param::pointer(name, &mut value), Param::END].as_mut_ptr(),
                );
                (!value.is_null()).then(|| CStr::from_ptr(value).to_string_lossy().into_owned())
            }
        };
        let offload = Offload::new(Config::read(setting));
        if offload.calls_out() {
            host::attach(get as *const c_void);
        }
        let provider = Provider::new(offload)?;
        *context = Box::into_raw(Box::new(provider)).cast();
        *functions = FUNCTIONS.as_ptr();
        Some(())
    })
}

extern "C" fn gettable_params(_: *const Provider) -> *const Param<'static> {
    static LIST: [Param; 4] = [
        Param::described(c"name", UTF8_PTR),
        Param::described(c"version", UTF8_PTR),
        Param::described(c"status", UNSIGNED_INTEGER),
        Param::END,
    ];
    LIST.as_ptr()
}

unsafe extern "C" fn get_params(_: *const Provider, list: *mut Param) -> c_int {
    status(|| {
        // SAFETY: OpenSSL gives a list to fill in.
        unsafe { Param::fill(list) }.try_for_each(|(key, param)| match key {
            b"name" => param.set_pointer(c"kempool"),
            b"version" => param.set_pointer(CStr::from_bytes_with_nul(VERSION).ok()?),
            b"status" => param.set_number(1),
            _ => Some(()),
        })
    })
}

extern "C" fn query_operation(
    provider: &Provider,
    operation: c_int,
    no_store: &mut c_int,
) -> *const Algorithm {
    *no_store = 0;
    match operation {
        OSSL_OP_KEYMGMT => provider.key_managers.as_ptr(),
        OSSL_OP_KEM => provider.kems.as_ptr(),
        _ => ptr::null(),
    }
}

/// Announces the groups to libssl, which is what gives them to a version that has none.
unsafe extern "C" fn get_capabilities(
    provider: &Provider,
    capability: *const c_char,
    announce: Callback,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: OpenSSL gives a string.
    let capability = unsafe { CStr::from_ptr(capability) }.to_bytes();
    if !capability.eq_ignore_ascii_case(b"TLS-GROUP") {
        return 0;
    }
    let groups = TLS_GROUPS.iter().zip(&provider.names);
    let aliased = groups.clone().next_back().map(|it| (it, ALIASES));
    let named = groups.map(|it| (it, [it.1.as_c_str(); 2]));
    let announced = guarded(|| {
        Some(named.chain(aliased).all(|((group, algorithm), names)| {
            let (id, bits) = (
                group.code_point.into(),
                keys::security_bits(group) as c_uint,
            );
            let list = [
                Param::text(c"tls-group-name", names[0]),
                Param::text(c"tls-group-name-internal", names[1]),
                Param::text(c"tls-group-alg", algorithm),
                Param::unsigned(c"tls-group-id", &id),
                Param::unsigned(c"tls-group-sec-bits", &bits),
                Param::unsigned(c"tls-group-is-kem", &1),
                Param::signed(c"tls-min-tls", &TLS_1_3),
                // Zero is no limit, and -1 is never.
                Param::signed(c"tls-max-tls", &0),
                Param::signed(c"tls-min-dtls", &-1),
                Param::signed(c"tls-max-dtls", &-1),
                Param::END,
            ];
            // SAFETY: the list is valid, and the argument is the callback's own.
            unsafe { announce(list.as_ptr(), argument) != 0 }
        }))
    });
    announced.unwrap_or(false).into()
}
