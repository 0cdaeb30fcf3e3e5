use super::{curve::SMALL_ORDER, *};
use crate::{Input, InputError, Job, KeyForm, Output, find, sample_jobs, self_test_jobs};

const NAMES: [&str; 4] = [
    "X25519MLKEM768",
    "SecP256r1MLKEM768",
    "SecP384r1MLKEM1024",
    "X-Wing",
];

fn rows() -> [&'static Algorithm; 4] {
    NAMES.map(|name| find(name).unwrap())
}

#[test]
fn sizes_are_those_of_the_specifications() {
    let sizes = rows().map(|row| {
        let sizes = row.sizes;
        [
            sizes.public_key,
            sizes.private_key,
            sizes.ciphertext,
            sizes.shared_secret,
        ]
    });
    let expected = [
        [1216, 96, 1120, 64],
        [1249, 96, 1153, 64],
        [1665, 112, 1665, 80],
        [1216, 32, 1120, 32],
    ];
    assert_eq!(sizes, expected);
    assert_eq!(
        TLS_GROUPS.each_ref().map(|group| group.code_point),
        [4588, 4587, 4589]
    );
}

#[test]
fn only_x_wing_is_fit_for_storage() {
    let fit = rows().map(|row| row.software.unfit_for_storage().is_none());
    assert_eq!(fit, [false, false, false, true]);
}

#[test]
fn a_board_gets_the_ml_kem_half_alone() {
    for (row, group) in rows().into_iter().zip([0, 1, 2, 0]) {
        let mlkem = find(TLS_GROUPS[group].mlkem_name).unwrap();
        for (job, plain) in self_test_jobs(row).iter().zip(self_test_jobs(mlkem)) {
            assert!(job.needs_preparing());
            job.prepare(None).unwrap();
            let (spec, plain) = (job.encode(), plain.encode());
            let variant = job.hardware().unwrap().variant;
            assert_eq!([spec.variant, plain.variant], [variant; 2]);
            // X-Wing has no expanded keys.
            if row.name != "X-Wing" || job.operation() != Operation::Decap {
                assert_eq!((spec.op, spec.footprint()), (plain.op, plain.footprint()));
            }
        }
    }
}

#[test]
fn the_list_of_small_orders_is_what_the_library_refuses() {
    use aws_lc_rs::agreement::{PrivateKey, UnparsedPublicKey, X25519, agree};

    let key = PrivateKey::from_private_key(&X25519, &[7; 32]).unwrap();
    let mut refused = 0;
    for [high, low] in SMALL_ORDER {
        for (top, step) in [(0, 0), (1 << 127, 0), (0, 3), (0, -3)] {
            let low = low.wrapping_add_signed(step);
            let share = [low.to_le_bytes(), (high | top).to_le_bytes()].concat();
            let library = agree(
                &key,
                UnparsedPublicKey::new(&X25519, &share),
                (),
                |_| Ok(()),
            );
            assert_eq!(Curve::X25519.check_share(&share).is_ok(), library.is_ok());
            refused += usize::from(library.is_err());
        }
    }
    assert_eq!(refused, 2 * SMALL_ORDER.len());
}

#[test]
fn any_random_bytes_encapsulate() {
    for row in rows() {
        let keygen = sample_jobs(row, Operation::Keygen, 1, 0).remove(0);
        let Ok(Output::Keygen {
            public_key,
            private_key,
        }) = keygen.run()
        else {
            panic!("key generation failed")
        };
        let derived = row.software.public_key(private_key.expose());
        assert_eq!(derived, Ok(Some(public_key.clone())));
        for byte in [0, 0xFF] {
            let input = Input::Encap {
                public_key: public_key.clone().into(),
                randomness: vec![byte; row.sizes.randomness].into(),
            };
            let Ok(Output::Encap {
                ciphertext,
                shared_secret,
            }) = Job::new(row, input).unwrap().run()
            else {
                panic!("encapsulation failed")
            };
            let input = Input::Decap {
                private_key: private_key.expose().into(),
                ciphertext,
            };
            let opened = Job::new(row, input).unwrap().run();
            assert_eq!(opened, Ok(Output::Decap { shared_secret }));
        }
    }
}

#[test]
fn a_seed_that_is_out_of_range_is_refused_or_drawn_again() {
    let row = find("SecP256r1MLKEM768").unwrap();
    let input = Input::Keygen {
        seed: vec![0xFF; 96].into(),
        form: KeyForm::Usual,
    };
    let job = Job::new(row, input).unwrap();
    assert!(matches!(job.run(), Err(InputError::Seed(_))));
    assert_eq!(job.run().err(), job.check_keys().err());

    // Bytes are handed out from the end.
    let mut entropy = crate::Entropy::starting_with([[1; 96], [0xFF; 96]].concat());
    assert_eq!(entropy.draw_seed(row).unwrap().expose(), [1; 96]);
}

#[test]
fn generated_keys_agree_and_check_sizes() {
    for curve in [Curve::X25519, Curve::P256, Curve::P384] {
        let [a, b] = [(); 2].map(|()| curve.generate().unwrap());
        assert_ne!(a.share(), b.share());
        assert_eq!(a.agree(b.share()).unwrap(), b.agree(a.share()).unwrap());
        assert!(a.agree(&[]).unwrap_err().contains("has 0 bytes"));
        assert!(a.agree(&b.share()[1..]).is_err() && curve.key(&[1]).is_err());
    }
}
